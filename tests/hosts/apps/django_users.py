from django.db import models

from beacon import NotificationPreference


class Customer(models.Model):
    id = models.TextField(primary_key=True)
    phone = models.TextField()

    class Meta:
        app_label = "shop"
        db_table = "customer"


class Users:
    def resolve(self, user_id):
        customer = Customer.objects.filter(id=user_id).first()
        return customer and NotificationPreference(customer.id, phone=customer.phone)

    def page(self, audience, after, limit):
        return Customer.objects.filter(id__gt=after or "").order_by("id").values_list("id")[:limit]
