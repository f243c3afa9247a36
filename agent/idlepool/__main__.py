from idlepool.cli import main

main()
