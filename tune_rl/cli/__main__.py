from tune_rl.cli import main

main()
