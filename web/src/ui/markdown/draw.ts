import { createMermaid } from "mermaid";

const LIGHT = {
  background: "#fcfbf8",
  primaryColor: "#e6f0e9",
  primaryBorderColor: "#2f6b4f",
  primaryTextColor: "#1e2320",
  lineColor: "#535b55",
  edgeLabelBackground: "#fcfbf8",
};
const DARK = {
  background: "#171a18",
  primaryColor: "#22352b",
  primaryBorderColor: "#8fd0ae",
  primaryTextColor: "#e9ebe7",
  lineColor: "#abb4ad",
  edgeLabelBackground: "#171a18",
};

function themed(darkMode: boolean) {
  const mermaid = createMermaid();
  mermaid.initialize({
    securityLevel: "strict",
    look: "classic",
    theme: "base",
    themeVariables: { darkMode, ...(darkMode ? DARK : LIGHT) },
  });
  return mermaid;
}

const [light, dark] = [themed(false), themed(true)];

/** As an image from a data: address, an SVG can run nothing, load nothing, and has no origin. */
export async function draw(text: string, inDark: boolean) {
  const { svg, width } = await (inDark ? dark : light).render("diagram", text);
  return { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, width };
}
