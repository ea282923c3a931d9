from beacon.cli import main

main(prog_name="beacon")
