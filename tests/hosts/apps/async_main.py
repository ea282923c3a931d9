import asyncio
import os
from typing import Annotated

import httpx
import psycopg
import pytest
from async_users import Customer, engine
from fastapi import Depends, FastAPI, HTTPException
from sign_up import beacon, phones, welcome
from sqlalchemy import insert
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker

from beacon import InvalidRequest

app = FastAPI()
engines = {driver: engine(driver) for driver in ("psycopg", "asyncpg")}


async def open_session():
    async with AsyncSession(engines["asyncpg"]) as session:
        yield session


@app.post("/{name}", status_code=201)
async def sign_up(name: str, session: Annotated[AsyncSession, Depends(open_session)]):
    async with session.begin():
        session.add(Customer(id=name, phone=next(phones)))
        await beacon.send_async(session, welcome(name))
        if name == "refused":
            raise HTTPException(400)


async def roll_back_then_commit(name, holder):
    with pytest.raises(InvalidRequest, match="asynchronous"):
        beacon.send(holder, welcome(name))
    await beacon.send_async(holder, welcome(f"refused {name}"))
    await holder.rollback()
    if isinstance(holder, psycopg.AsyncConnection):
        await holder.execute("INSERT INTO customer VALUES (%s, %s)", [name, next(phones)])
    else:
        await holder.execute(insert(Customer).values(id=name, phone=next(phones)))
    responses = await beacon.send_many_async(holder, [welcome(name), welcome(name)])
    assert [response.duplicate for response in responses] == [False, True]
    await holder.commit()
    await beacon.cancel_async(holder, name)
    await holder.rollback()
    await holder.close()


async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
        assert [(await client.post(f"/{name}")).status_code for name in ("refused", "FastAPI")] == [400, 201]
    for driver, each in engines.items():
        scoped = async_scoped_session(async_sessionmaker(each), asyncio.current_task)
        await roll_back_then_commit(f"AsyncSession on {driver}", AsyncSession(each))
        await roll_back_then_commit(f"AsyncConnection on {driver}", await each.connect())
        await roll_back_then_commit(f"async_scoped_session on {driver}", scoped)
        await each.dispose()
    plain = await psycopg.AsyncConnection.connect(os.environ["HOST_DATABASE_URL"])
    await roll_back_then_commit("psycopg", plain)


asyncio.run(main())
