/** The files of a drop or a choice. A browser hands over a dropped folder as one unreadable file. */

const SYSTEM = /^(\.|~\$)|^(thumbs\.db|desktop\.ini|__macosx|\$recycle\.bin|icon\r)$/i;
const paths = new WeakMap<File, string>();

/** A file's name, after the folders that it came in, such as "Taxes/2031/rent.pdf". */
export const pathOf = (file: File) => paths.get(file) || file.webkitRelativePath || file.name;

export const isFromFolder = (file: File) => pathOf(file).includes("/");

export interface Dropped {
  files: File[];
  /** What to tell the person, if some of it could not be opened or there was nothing in it. */
  problem?: string;
}

/** Call it during the event: the browser empties the transfer afterwards. */
export async function dropped(transfer: DataTransfer): Promise<Dropped> {
  const items = [...transfer.items]
    .filter(({ kind }) => kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const files: File[] = [];
  const closed: string[] = [];

  const walk = async (entry: FileSystemEntry, path: string) => {
    try {
      if (entry.isDirectory) {
        const inside = await entriesOf(entry as FileSystemDirectoryEntry);
        const shown = inside.filter(({ name }) => !SYSTEM.test(name));
        await Promise.all(shown.map((one) => walk(one, `${path}/${one.name}`)));
      } else {
        const file = await new Promise<File>((...ends) =>
          (entry as FileSystemFileEntry).file(...ends),
        );
        paths.set(file, path);
        files.push(file);
      }
    } catch {
      closed.push(path);
    }
  };
  for (const { entry, file } of items) {
    if (entry?.isDirectory) await walk(entry, entry.name);
    else if (file) files.push(file);
  }
  if (closed.length) {
    const more = closed.length > 1 ? ` and ${closed.length - 1} more` : "";
    return { files, problem: `Your browser could not open ${closed[0]}${more}.` };
  }
  return files.length ? { files } : { files, problem: "That folder has no files." };
}

/** A browser gives a folder's entries a hundred at a time. */
async function entriesOf(folder: FileSystemDirectoryEntry) {
  const reader = folder.createReader();
  const all: FileSystemEntry[] = [];
  for (;;) {
    const some = await new Promise<FileSystemEntry[]>((...ends) => reader.readEntries(...ends));
    if (!some.length) return all;
    all.push(...some);
  }
}
