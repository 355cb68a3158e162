from stillframe.sampler.cli import main

raise SystemExit(main())
