"""How tools show and change the content of files."""
