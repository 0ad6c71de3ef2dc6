import { bytes } from "../parts/format";

export const MAX_HANDOVER = 11 * 1024 ** 2;

/** A patch or a bundle, in base64. */
export function readHandover(file: File) {
  return new Promise<string>((resolve, reject) => {
    if (!file.size) throw new Error(`${file.name} is empty.`);
    if (file.size > MAX_HANDOVER)
      throw new Error(
        `${file.name} is too large. A hand-over can be ${bytes(MAX_HANDOVER)} at most.`,
      );
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Choose it again.`));
    reader.onload = () => {
      const address = String(reader.result);
      resolve(address.slice(address.lastIndexOf(",") + 1));
    };
    reader.readAsDataURL(file);
  });
}
