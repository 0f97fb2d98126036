from oddsmith.cli import run

run()
