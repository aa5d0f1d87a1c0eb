from trialctl.main import main

main()
