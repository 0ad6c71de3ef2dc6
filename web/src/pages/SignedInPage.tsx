import { useEffect } from "preact/hooks";
import { post } from "../api";
import { Link, navigate } from "../router";
import { Pending } from "../ui/Pending";
import { useAction } from "../ui/useAction";
import { Sheet } from "./parts/Sheet";

/** Where a tool server's provider sends the browser back to. */
export default function SignedInPage() {
  const { run, error } = useAction(async () => {
    await post("/tool-servers/signed-in", { url: location.href });
    if (location.pathname.startsWith("/tools/")) navigate("/tools", { replace: true });
  });
  useEffect(() => void run(), []);
  return (
    <Sheet title={error ? "You were not signed in" : "Signing in"}>
      <Pending error={error ? { message: error } : undefined} />
      {error && (
        <p>
          <Link to="/tools">Back to Tools</Link>
        </p>
      )}
    </Sheet>
  );
}
