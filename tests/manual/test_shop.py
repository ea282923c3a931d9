import subprocess
import sys
from importlib import import_module

from beacon import Status
from tests.manual.pages import CHECKOUT

SHOP = CHECKOUT / "examples/shop"


def test_the_shops_own_tests_pass():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=SHOP, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_shop_confirms_stored_orders_and_not_the_one_that_was_sold_out(launch):
    sources = [SHOP / "shop.py", *SHOP.rglob("*.yaml")]
    system = launch({path.relative_to(SHOP): path.read_text() for path in sources})
    app = import_module("shop").create_app()

    def restock():
        assert app.test_cli_runner().invoke(args=["seed"]).exit_code == 0

    def order(product="teapot"):
        return app.test_client().post(f"/customers/ada/orders/{product}")

    restock()
    assert order().json == {"order": 1}
    assert order().status_code == 409
    assert order("kettle").status_code == 404
    restock()
    assert order().json == {"order": 3}

    assert [system.wait_for(key).status for key in ("order-1", "order-3")] == [Status.SENT] * 2
    assert system.beacon.status("order-2") is None
    assert sorted((each.to, each.subject or each.text) for each in system.sandbox.received) == [
        ("+14155550123", "Order 1 confirmed: teapot, 24.00 EUR."),
        ("+14155550123", "Order 3 confirmed: teapot, 24.00 EUR."),
        ("ada@example.com", "Order 1 confirmed"),
        ("ada@example.com", "Order 3 confirmed"),
    ]
    app.extensions["engine"].dispose()
