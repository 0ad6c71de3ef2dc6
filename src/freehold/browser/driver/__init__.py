"""The program that runs beside Chromium in its sandbox. Only this imports Playwright."""
