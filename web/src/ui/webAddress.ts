/** An address from outside, if it leads to a web page. Any other kind could run a script. */
export function webAddress(text: string) {
  try {
    const url = new URL(text);
    return url.protocol === "https:" || url.protocol === "http:" ? url : null;
  } catch {
    return null;
  }
}
