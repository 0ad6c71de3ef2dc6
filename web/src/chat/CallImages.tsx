import { useState } from "preact/hooks";

const IMAGE = /!\[([^\]\n]{0,255})\]\((\/api\/files\/[\w-]+\/content)\)/g;
const CODE = /```[\s\S]*?(?:```|$)|`[^`\n]*`/g;
const MAX_IMAGES = 24;

function imagesIn(text: string) {
  return new Map([...text.matchAll(IMAGE)].map(([, name = "", link = ""]) => [link, name]));
}

function Shown({ link, name }: { link: string; name: string }) {
  const [gone, setGone] = useState(false);
  if (gone) return <p class="hint">{name || "The image"} could not be loaded from the library.</p>;
  return (
    <a href={link} target="_blank" rel="noopener">
      <img src={link} alt={name || "Image from the library"} onError={() => setGone(true)} />
    </a>
  );
}

/** The library's images that a result shows, but for those that an answer shows as well. */
export function CallImages({ result, answers }: { result: string; answers: string[] }) {
  const images = [...imagesIn(result)].slice(0, MAX_IMAGES);
  if (!images.length) return null;
  // In code, an answer shows the link and not the image.
  const repeated = imagesIn(answers.map((answer) => answer.replace(CODE, "")).join("\n"));
  const own = images.filter(([link]) => !repeated.has(link));
  if (!own.length) return null;
  return (
    <div class="call-images">
      {own.map(([link, name]) => (
        <Shown key={link} link={link} name={name} />
      ))}
    </div>
  );
}
