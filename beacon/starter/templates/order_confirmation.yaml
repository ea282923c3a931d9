email:
  subject: "Order ${orderId} confirmed"
  text: "Hi ${customerName}, your order ${orderId} is confirmed."
push:
  title: "Order ${orderId} confirmed"
  text: "Hi ${customerName}, your order ${orderId} is confirmed."
