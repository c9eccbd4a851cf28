from plantwatch_agent.cli import main

raise SystemExit(main())
