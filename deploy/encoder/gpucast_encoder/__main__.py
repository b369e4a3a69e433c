from gpucast_encoder.cli import main

main()
