from tma.cli.main import main

main()
