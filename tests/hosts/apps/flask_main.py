import os

from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sign_up import beacon, phones, welcome

from beacon import NotificationPreference

db = SQLAlchemy()


class Customer(db.Model):
    id = db.Column(db.Text, primary_key=True)
    phone = db.Column(db.Text)


class Users:
    def resolve(self, user_id):
        opened_by = db.session.connection().info.setdefault("pid", os.getpid())
        if opened_by != os.getpid():
            raise RuntimeError("two processes share a connection")
        customer = db.session.get(Customer, user_id)
        return customer and NotificationPreference(customer.id, phone=customer.phone)


def create_app():
    app = Flask(__name__)
    url = os.environ["HOST_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    app.config["SQLALCHEMY_DATABASE_URI"] = url
    db.init_app(app)
    with app.app_context():  # as an app does that calls create_all() before the worker forks
        db.session.connection().info["pid"] = os.getpid()

    @app.post("/<name>")
    def sign_up(name):
        db.session.add(Customer(id=name, phone=next(phones)))
        beacon.send(db.session, welcome(name))
        if name == "refused":
            return "", 400
        db.session.commit()
        return "", 201

    return app


if __name__ == "__main__":
    client = create_app().test_client()
    assert [client.post(f"/{name}").status_code for name in ("refused", "kept")] == [400, 201]
