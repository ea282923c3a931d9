import os

from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from beacon import NotificationPreference


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[str] = mapped_column(primary_key=True)
    phone: Mapped[str]


def engine(driver):
    return create_async_engine(
        os.environ["HOST_DATABASE_URL"].replace("postgresql:", f"postgresql+{driver}:")
    )


class Users:
    def __init__(self):
        self.engine = engine("asyncpg")

    async def resolve(self, user_id):
        async with AsyncSession(self.engine) as session:
            customer = await session.get(Customer, user_id)
        return customer and NotificationPreference(customer.id, phone=customer.phone)
