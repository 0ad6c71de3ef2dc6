/** What the terminal's frame posts to the page when the keyboard should leave it. */
export const LEAVE = "freehold:leave-terminal";
