import type { FileRef } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { bytes } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { useList } from "../parts/useList";
import { useSearch } from "../parts/useSearch";

export function LibraryPicker(props: {
  chosen: FileRef[];
  onChoose: (file: FileRef) => Promise<void>;
}) {
  const { q, field } = useSearch("Search files");
  const files = useList(q ? `/files?q=${encodeURIComponent(q)}` : "/files");
  const choose = useAction(props.onChoose);
  return (
    <>
      {field}
      <Problem text={choose.error} />
      <Rows list={files} empty={q ? `No file matches “${q}”.` : "The library is empty."}>
        {(file) => {
          const added = props.chosen.some(({ id }) => id === file.id);
          const label = added ? "Added" : "Add";
          return (
            <Row
              key={file.id}
              title={file.name}
              facts={[file.type_name, bytes(file.size), file.space === "shared" && "shared"]}
            >
              <button
                type="button"
                class="quiet"
                aria-label={`${label} ${file.name}`}
                aria-disabled={added}
                onClick={() => added || choose.busy || choose.run(file)}
              >
                {label}
              </button>
            </Row>
          );
        }}
      </Rows>
    </>
  );
}
