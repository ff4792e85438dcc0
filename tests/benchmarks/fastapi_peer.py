"""scikit-learn behind FastAPI, as it is usually written. Run as a script, it fits and saves the model."""

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LinearRegression


class Rows(BaseModel):
    rows: list[dict[str, float]]


def create():
    app, model = FastAPI(), joblib.load("model.joblib")
    names = [f"x{j + 1}" for j in range(model.n_features_in_)]

    @app.post("/v1/models/m/predict")
    async def predict(body: Rows) -> dict[str, list[float]]:
        return {"predictions": model.predict(np.array([[row[name] for name in names] for row in body.rows])).tolist()}

    return app


if __name__ == "__main__":
    data = np.load("data.npz")
    joblib.dump(LinearRegression().fit(data["X"], data["y"]), "model.joblib")
