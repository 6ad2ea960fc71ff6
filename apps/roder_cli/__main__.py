from roder_cli.main import main

main()
