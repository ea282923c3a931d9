email:
  subject: "The ${product} costs less"
  text: "The ${product} is now ${price} EUR."
