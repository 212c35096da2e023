from forge.cli import run

raise SystemExit(run())
