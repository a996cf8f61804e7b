from privlabel.cli.main import main

main()
