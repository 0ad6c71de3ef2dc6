import { useEffect } from "preact/hooks";

export function useTitle(title?: string) {
  useEffect(() => {
    document.title = title || "Freehold";
    return () => {
      document.title = "Freehold";
    };
  }, [title]);
}
