email:
  subject: "Order ${order} confirmed"
  text: "Hi ${name}, your ${product} is on its way. You paid ${price} EUR."
  html: "<p>Hi ${name}, your <b>${product}</b> is on its way. You paid ${price} EUR.</p>"
sms:
  text: "Order ${order} confirmed: ${product}, ${price} EUR."
