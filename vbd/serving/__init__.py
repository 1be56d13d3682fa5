"""The `mlflow.pyfunc` models. Registered versions import `DroneModel` and `SatelliteModel`, so both are public."""
