inbox:
  title: "Your parcel is waiting"
  text: "Collect your ${product} at the shop."
email:
  subject: "Your parcel is waiting"
  text: "Collect your ${product} at the shop."
sms:
  text: "Your ${product} is waiting at the shop."
