"""Speed and resource use, for `predictor bench`: latency, start-up time, memory and CPU time."""
