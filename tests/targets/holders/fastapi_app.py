import leaks
from fastapi import FastAPI

app = FastAPI()


@app.get("/choose/{way}/{requests}")
async def choose(way: str, requests: int):
    leaks.choose(way, requests)


@app.get("/items/{id}")
async def item(id: int):
    return leaks.leak()
