push:
  title: "Your payment failed"
  text: "Your payment of ${amount} ${currency} failed."
email:
  subject: "Your payment failed"
  text: "Your payment of ${amount} ${currency} failed."
sms:
  text: "Your payment of ${amount} ${currency} failed."
