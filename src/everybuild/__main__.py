from everybuild.cli import main

raise SystemExit(main())
