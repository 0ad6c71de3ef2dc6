import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/freehold/server/static",
    emptyOutDir: true,
    // The page's content policy allows no fonts from data: addresses.
    assetsInlineLimit: 0,
    // Only Mermaid's chunks are large, and they load on demand.
    chunkSizeWarningLimit: 2000,
    rolldownOptions: { input: ["index.html", "terminal.html"] },
  },
  server: { proxy: { "^/(api|hooks)/": { target: "http://127.0.0.1:8420" } } },
});
