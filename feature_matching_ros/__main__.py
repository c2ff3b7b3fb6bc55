import sys

from feature_matching_ros.cli.main import main

sys.exit(main())
