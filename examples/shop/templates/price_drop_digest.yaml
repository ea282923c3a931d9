email:
  subject: "${count} things on your wish list cost less"
  text: "${items}"
