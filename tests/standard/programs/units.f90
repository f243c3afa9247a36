! Asks after an open file, and computes, on both sides of a checkpoint.
program units
  implicit none
  real(8) :: a(60, 60)
  integer :: i, unit, status
  character(1) :: image
  a = reshape([(sin(dble(i)), i = 1, size(a))], shape(a))
  open (10, file='first')
  call get_environment_variable('IDLEPOOL_IMAGE', image)
  do i = 1, 3
    if (i > 1 .and. image /= ' ') call kill(getpid(), 12)
    inquire (file='first', number=unit)
    open (11, file='second', iostat=status)
    close (11)
    a = log(abs(matmul(a, a))**1.3d0 + exp(a))
    print *, unit, status, sum(a)
  end do
end
