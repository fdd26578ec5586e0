"""Dense and convolutional networks behind one interface, with a compiled and a torch back end."""
