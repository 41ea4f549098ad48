from alight.cli.main import main

main()
