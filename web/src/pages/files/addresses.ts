/** Another view of the library or workspace file whose content is at `url`. */
export function viewOf(url: string, view: "text" | "thumbnail", query: Record<string, string>) {
  const [path = "", own] = url.split("?");
  const all = new URLSearchParams([...new URLSearchParams(own), ...Object.entries(query)]);
  return `${path.replace(/content$/, view)}?${all}`;
}

/** Where that file's type is told. A library file has it in its record. */
export const typeOf = (url: string) =>
  url.replace("/workspace/content?", "/workspace/type?").replace(/^([^?]*)\/content$/, "$1");

/** The same address, as the functions of `api.ts` take it. */
export const inApi = (url: string) => url.replace(/^\/api/, "");
