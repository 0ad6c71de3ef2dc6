import { useState } from "preact/hooks";
import type { ImportReport } from "../../types";
import { FileButton, Transfers, useUploads } from "../files/Uploads";
import { count, plural } from "../parts/format";
import { Section } from "../parts/Sheet";

export function Import() {
  const [report, setReport] = useState<ImportReport>();
  const uploads = useUploads("/imports/open-webui", (result) => {
    setReport(result);
    dispatchEvent(new Event("freehold:chats"));
  });
  const start = (files: File[]) => {
    setReport(undefined);
    uploads.start(files);
  };
  return (
    <Section
      title="Import from Open WebUI"
      hint="Export your chats in its settings, and choose that file here. Branches and images come along. Importing again adds only the new messages."
      actions={<FileButton label="Choose an export" accept=".json" onFiles={start} />}
    >
      <Transfers uploads={uploads} />
      <p role="status">
        {report && `Imported ${plural(report.imported, "chat")}.`}
        {report?.updated ? ` Added new messages to ${plural(report.updated, "chat")}.` : ""}
        {report?.skipped ? ` Skipped ${count(report.skipped)}.` : ""}
      </p>
      {report?.problems.length ? (
        <ul class="hint" aria-label="What could not be imported">
          {report.problems.map((problem) => (
            <li key={problem}>{problem}</li>
          ))}
        </ul>
      ) : null}
    </Section>
  );
}
