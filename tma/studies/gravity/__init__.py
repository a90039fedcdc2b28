"""The gravity-switch study: does a sequence model remember a hidden event, or infer it from later motion?"""
