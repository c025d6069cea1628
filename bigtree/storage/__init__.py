"""Files on local disks and in object stores: outputs, working arrays, and what is kept between runs."""
