/** Single sign-on comes back to "/", so the tab itself remembers the page that was asked for. */

const NAME = "place";

function withStorage(use: () => void) {
  try {
    use();
  } catch {
    // The browser blocks storage, and the person lands on the first page.
  }
}

export const rememberPath = () =>
  withStorage(() => sessionStorage.setItem(NAME, location.pathname));

export const restorePath = () =>
  withStorage(() => {
    const path = sessionStorage.getItem(NAME);
    sessionStorage.removeItem(NAME);
    if (path && location.pathname === "/") history.replaceState(null, "", path + location.search);
  });
