from bigtree.cli.main import main

main()
