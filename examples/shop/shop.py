"""A shop that tells its customers of orders, parcels and prices if, and only if, the change is stored."""

import os
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from flask import Blueprint, Flask, abort, current_app, g, request
from sqlalchemy import CheckConstraint, ForeignKey, Numeric, create_engine, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from beacon import Beacon, NotificationPreference, NotificationRequest

beacon = Beacon.from_config(Path(__file__).with_name("beacon.yaml"))
shop = Blueprint("shop", __name__, cli_group=None)


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    email: Mapped[str]
    phone: Mapped[str | None]


class Product(Base):
    __tablename__ = "products"
    id: Mapped[str] = mapped_column(primary_key=True)
    price: Mapped[Decimal] = mapped_column(Numeric(10, 2))
    stock: Mapped[int] = mapped_column(CheckConstraint("stock >= 0"))


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[str] = mapped_column(ForeignKey(Customer.id))
    product_id: Mapped[str] = mapped_column(ForeignKey(Product.id))


class Wish(Base):
    __tablename__ = "wishes"
    product_id: Mapped[str] = mapped_column(ForeignKey(Product.id), primary_key=True)
    customer_id: Mapped[str] = mapped_column(ForeignKey(Customer.id), primary_key=True)


def create_app() -> Flask:
    app = Flask(__name__)
    url = os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:", 1)
    app.extensions["engine"] = create_engine(url)
    app.register_blueprint(shop)
    # A shop with a sign-in would return the signed-in customer's id, and never trust the query.
    inbox = beacon.inbox_blueprint(current_user=lambda: request.args.get("customer"))
    app.register_blueprint(inbox, url_prefix="/inbox")

    @app.teardown_appcontext
    def close_session(error: BaseException | None) -> None:
        if "session" in g:
            g.session.close()

    return app


def db() -> Session:
    """The session of the current app context."""
    if "session" not in g:
        g.session = Session(current_app.extensions["engine"])
    return g.session


class Preferences:
    """Workers call this inside the app's context, so `db()` works as it does in a view."""

    def resolve(self, user_id: str) -> NotificationPreference | None:
        return next(self.resolve_all([user_id]), None)

    def resolve_all(self, user_ids: Sequence[str]) -> Iterator[NotificationPreference]:
        for customer in db().scalars(select(Customer).where(Customer.id.in_(user_ids))):
            yield NotificationPreference(user_id=customer.id, email=customer.email, phone=customer.phone)


@shop.post("/customers/<customer_id>/orders/<product_id>")
def place_order(customer_id: str, product_id: str) -> tuple[dict[str, object], int]:
    session = db()
    customer = session.get(Customer, customer_id) or abort(404)
    product = session.get(Product, product_id) or abort(404)
    order = Order(customer_id=customer.id, product_id=product.id)
    session.add(order)
    session.flush()  # so that order.id exists
    beacon.send(
        session,
        NotificationRequest(
            idempotency_key=f"order-{order.id}",
            type="ORDER_CONFIRMATION",
            user_id=customer.id,
            context={"order": order.id, "name": customer.name, "product": product.id, "price": product.price},
        ),
    )
    product.stock = Product.stock - 1
    try:
        session.commit()
    except IntegrityError:  # The order and its confirmation are rolled back together.
        return {"error": "sold out"}, 409
    return {"order": order.id}, 201


@shop.post("/orders/<int:order_id>/arrival")
def parcel_arrived(order_id: int) -> dict[str, object]:
    """PARCEL_WAITING escalates: the inbox first, then email, then SMS, until one gets through."""
    session = db()
    order = session.get(Order, order_id) or abort(404)
    beacon.send(
        session,
        NotificationRequest(
            idempotency_key=f"parcel-{order.id}",
            type="PARCEL_WAITING",
            user_id=order.customer_id,
            context={"product": order.product_id},
        ),
    )
    session.commit()
    return {"order": order.id}


@shop.post("/products/<product_id>/discounts/<int(min=1, max=99):percent>")
def discount(product_id: str, percent: int) -> dict[str, object]:
    """PRICE_DROP is a digest, so a sale on many products makes one email for each customer."""
    session = db()
    product = session.get(Product, product_id, with_for_update=True) or abort(404)
    product.price = price = round(product.price * (100 - percent) / 100, 2)
    beacon.send_many(
        session,
        [
            NotificationRequest(
                idempotency_key=f"price-{product.id}-{price}-{wish.customer_id}",
                type="PRICE_DROP",
                user_id=wish.customer_id,
                context={"product": product.id, "price": price},
            )
            for wish in session.scalars(select(Wish).where(Wish.product_id == product.id))
        ],
    )
    session.commit()
    return {"price": price}


@shop.cli.command("seed")
def seed() -> None:
    """Create the tables, the last teapot, and a customer who wishes for a cup and a saucer."""
    session = db()
    Base.metadata.create_all(session.connection())
    session.merge(Customer(id="ada", name="Ada", email="ada@example.com", phone="+14155550123"))
    session.merge(Product(id="teapot", price=Decimal("24.00"), stock=1))
    for name, price in (("cup", "8.00"), ("saucer", "4.00")):
        session.merge(Product(id=name, price=Decimal(price), stock=10))
        session.flush()
        session.merge(Wish(product_id=name, customer_id="ada"))
    session.commit()
