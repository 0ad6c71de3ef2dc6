import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/freehold/server/static",
    emptyOutDir: true,
    // The page's content policy allows no data: addresses.
    assetsInlineLimit: 0,
  },
  server: { proxy: { "/api": { target: "http://127.0.0.1:8420" } } },
});
