#!/bin/sh
# Starts gpu-check, which is written in Python and needs only its standard library.
root=$(dirname "$(dirname "$(readlink -f "$0")")")

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; then
  echo "gpu-check: needs python3, version 3.8 or later, on PATH" >&2
  exit 2
fi

exec python3 -B -c '
import pathlib, sys
root = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(root / "share/gpurun/python"))
from gpu_check.main import main
sys.exit(main(root, sys.argv[2:]))' "$root" "$@"
