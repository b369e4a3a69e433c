apiVersion: v2
name: gpucast
description: Forecasts GPU demand, sizes pods and advises where they should run
version: 0.2.0
