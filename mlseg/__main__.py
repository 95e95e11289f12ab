from mlseg.cli import main

main()
