from freehold.cli.main import main

main()
